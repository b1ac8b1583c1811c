#pragma once

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>
#include <string>

#include "kiln_check.h"

constexpr int kThreshold = 128;

// Every grey level, at a size that is no multiple of a vector's width.
cv::Mat test_image();
bool check(const char *name, bool passed, const std::string &detail);
// Compares with a plain loop, pixel for pixel.
int wrong_pixels(const cv::Mat &grey, const cv::Mat &thresholded);
void check_threshold(const cv::Mat &result, const std::string &where);

// Each returns whether its device is there and works.
bool check_cuda();
bool check_opencl();

void check_dnn(const std::string &backend, bool has_device);
void check_dnn_on_vulkan();
void check_video();
void check_codec(bool has_device);
