#include "kiln_check.h"

extern const char *driver_name;
const char *where_it_opens(const char *name);

int main(int argc, char **argv) {
  const char *opened = where_it_opens(argv[1][0] == 'c' ? "libnvrtc.so" : "libOpenCL.so");
  kiln_check("driver", 1, driver_name);
  return !kiln_check("opens", opened[0] == '/', opened);
}
