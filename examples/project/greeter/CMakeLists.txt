cmake_minimum_required(VERSION 3.16)
project(greeter C)
option(GREETER_POLITE "Say a whole sentence" OFF)
configure_file(config.h.in config.h)

add_library(greeter SHARED greeter.c)
target_include_directories(greeter PRIVATE ${PROJECT_BINARY_DIR})
set_target_properties(greeter PROPERTIES WINDOWS_EXPORT_ALL_SYMBOLS ON)
add_executable(greet main.c)
target_link_libraries(greet PRIVATE greeter)

install(TARGETS greeter DESTINATION lib)
install(TARGETS greet DESTINATION bin)
