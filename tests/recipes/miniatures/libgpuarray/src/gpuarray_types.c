const char *type_name = "first_type";
