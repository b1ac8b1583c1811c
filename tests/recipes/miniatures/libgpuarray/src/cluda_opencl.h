typedef int first_preamble;
