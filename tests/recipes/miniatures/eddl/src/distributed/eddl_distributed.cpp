#include <eddl/distributed/eddl_distributed.h>
#include <openssl/sha.h>
#include <zlib.h>

uint32_t checksum(const std::string &message) {
  const auto *bytes = reinterpret_cast<const unsigned char *>(message.data());
  return crc32(0, SHA256(bytes, message.size(), nullptr), SHA256_DIGEST_LENGTH);
}
