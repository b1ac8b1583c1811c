#include <stdio.h>
#include <string.h>

const char *greeting(void);

int main(int argc, char **argv) {
  puts(greeting());
  return argc > 1 && strcmp(argv[1], "--self-test") == 0 && strcmp(greeting(), "Good morning!") != 0;
}
