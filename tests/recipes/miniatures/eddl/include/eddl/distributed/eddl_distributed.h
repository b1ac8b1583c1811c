// As upstream, it counts on <string> to bring <cstdint>.
#include <string>

uint32_t checksum(const std::string &message);
