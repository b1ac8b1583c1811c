cmake_minimum_required(VERSION 3.20)
project(check_lightgbm CXX)

# LightGBM installs no CMake package.
find_library(LIGHTGBM _lightgbm REQUIRED)
find_path(LIGHTGBM_HEADERS LightGBM/c_api.h REQUIRED)
add_executable(check-lightgbm main.cpp)
target_include_directories(check-lightgbm PRIVATE ${LIGHTGBM_HEADERS})
target_link_libraries(check-lightgbm PRIVATE ${LIGHTGBM})
install(TARGETS check-lightgbm DESTINATION .)
