const char *preamble = "typedef int first_preamble;";
