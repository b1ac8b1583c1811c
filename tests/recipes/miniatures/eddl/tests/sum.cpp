#include <eddl/apis/eddl.h>
#include <gtest/gtest.h>

TEST(Tensor, Sum) { EXPECT_EQ(Tensor::ones({2, 3})->sum(), 6); }
