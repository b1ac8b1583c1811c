// Usage: check-lightgbm cpu|cuda. Learns a step from 0 to 1 on that device.
#include <LightGBM/c_api.h>

#include <string>
#include <vector>

#include "kiln_check.h"

int main(int argc, char **argv) {
  const int rows = 1000;
  const std::string settings = std::string("verbosity=-1 device_type=") + (argc > 1 ? argv[1] : "cpu");
  std::vector<float> inputs, labels;
  for (int row = 0; row < rows; ++row) {
    inputs.push_back(row % 100);
    labels.push_back(row % 100 >= 50);
  }

  DatasetHandle data;
  BoosterHandle booster;
  bool failed = LGBM_DatasetCreateFromMat(inputs.data(), C_API_DTYPE_FLOAT32, rows, 1, 1, settings.c_str(), nullptr, &data) ||
                LGBM_DatasetSetField(data, "label", labels.data(), rows, C_API_DTYPE_FLOAT32) ||
                LGBM_BoosterCreate(data, settings.c_str(), &booster);
  for (int round = 0, finished = 0; round < 50 && !failed; ++round) failed = LGBM_BoosterUpdateOneIter(booster, &finished);

  const float asked[] = {10, 90};
  double answers[2];
  int64_t count;
  failed = failed || LGBM_BoosterPredictForMat(booster, asked, C_API_DTYPE_FLOAT32, 2, 1, 1, C_API_PREDICT_NORMAL, 0, -1, "",
                                               &count, answers);
  kiln_check("training", !failed && answers[0] < 0.1 && answers[1] > 0.9, failed ? LGBM_GetLastError() : "it learned the step");
  return kiln_failures != 0;
}
