// The calls that the smoke program makes, over a single linear layer.
#include <string>
#include <vector>

enum { DEV_CPU, DEV_GPU };

struct Tensor {
  std::vector<float> values;
  float *ptr = values.data();
  static Tensor *ones(std::vector<int> shape, int = DEV_CPU) { return new Tensor{std::vector<float>(shape[0] * shape[1], 1)}; }
  static Tensor *zeros(std::vector<int> shape) { return new Tensor{std::vector<float>(shape[0] * shape[1])}; }
  void mult_(float factor) { for (float &value : values) value *= factor; }
  void add_(float term) { for (float &value : values) value += term; }
  float sum();
  void toCPU() {}
};

namespace eddl {
using layer = std::vector<float>;
using compserv = int;
struct Net { layer weights; float rate; };
using model = Net *;
inline layer Input(std::vector<int> shape) { return layer(shape[0]); }
inline layer Dense(layer below, int) { return below; }
inline model Model(std::vector<layer>, std::vector<layer> outputs) { return new Net{outputs[0]}; }
inline float sgd(float rate) { return rate; }
inline compserv CS_CPU() { return DEV_CPU; }
inline compserv CS_GPU(std::vector<int>) { return DEV_GPU; }
inline void build(model net, float rate, std::vector<std::string>, std::vector<std::string>, compserv) { net->rate = rate; }
void fit(model net, std::vector<Tensor *> x, std::vector<Tensor *> y, int batch, int epochs);
std::vector<Tensor *> predict(model net, std::vector<Tensor *> x);
}  // namespace eddl
