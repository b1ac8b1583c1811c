int has_cuda;
