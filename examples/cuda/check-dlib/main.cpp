// One of dlib's own kernels and one of cuDNN's, against known values.
#include <dlib/cuda/tensor_tools.h>

#include "kiln_check.h"

int main() {
  dlib::resizable_tensor values(1, 4), result(1, 4);
  values = 3;
  dlib::tt::affine_transform(result, values, 2, -1);
  kiln_check("dlib's kernel", dlib::sum(dlib::mat(result)) == 20, "2 x - 1 of four threes adds up to 20");
  values = -3;
  dlib::tt::relu(result, values);
  kiln_check("cuDNN's kernel", dlib::sum(dlib::abs(dlib::mat(result))) == 0, "ReLU of -3 is 0");
  return kiln_failures != 0;
}
