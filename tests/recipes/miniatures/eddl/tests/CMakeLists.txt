# As upstream: the top folder never enables testing, and some versions do not with their own GoogleTest.
project(eddl-tests)
if(NOT USE_LOCAL_GTEST)
  enable_testing()
endif()
find_package(GTest REQUIRED)
add_executable(unit_tests sum.cpp)
target_link_libraries(unit_tests eddl ${GTEST_BOTH_LIBRARIES})
add_test(NAME unit_tests COMMAND unit_tests)
