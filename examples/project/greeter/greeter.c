#include "config.h"

const char *greeting(void) {
#ifdef GREETER_POLITE
  return "Good morning.";
#else
  return "Hi.";
#endif
}
