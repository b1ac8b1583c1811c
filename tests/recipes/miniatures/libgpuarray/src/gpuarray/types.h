#define GA_NAME "first_type"
