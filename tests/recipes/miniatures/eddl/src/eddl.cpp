#include <eddl/apis/eddl.h>

float Tensor::sum() {
  float total = 0;
#pragma omp parallel for reduction(+ : total)
  for (size_t at = 0; at < values.size(); ++at) total += values[at];
  return total;
}

std::vector<Tensor *> eddl::predict(model net, std::vector<Tensor *> x) {
  const int width = net->weights.size(), rows = x[0]->values.size() / width;
  Tensor *y = Tensor::zeros({rows, 1});
  for (int at = 0; at < rows * width; ++at) y->ptr[at / width] += net->weights[at % width] * x[0]->ptr[at];
  return {y};
}

void eddl::fit(model net, std::vector<Tensor *> x, std::vector<Tensor *> y, int, int epochs) {
  const size_t width = net->weights.size();
  while (epochs--) {
    const Tensor *guess = predict(net, x)[0];
    for (size_t at = 0; at < x[0]->values.size(); ++at)
      net->weights[at % width] -= net->rate * (guess->ptr[at / width] - y[0]->ptr[at / width]) * x[0]->ptr[at];
  }
}
