# As upstream, it generates files that are also tracked.
set(here ${CMAKE_CURRENT_SOURCE_DIR})
add_custom_command(OUTPUT ${here}/gpuarray_types.c ${here}/gpuarray/types.h DEPENDS gen_types.py
  COMMAND python gen_types.py
  WORKING_DIRECTORY ${here})
add_custom_command(OUTPUT ${here}/cluda_opencl.h.c DEPENDS head.py cluda_opencl.h
  COMMAND python head.py cluda_opencl.h
  WORKING_DIRECTORY ${here})
set_source_files_properties(gpuarray_buffer_opencl.c PROPERTIES OBJECT_DEPENDS ${here}/cluda_opencl.h.c)

add_library(gpuarray SHARED loaders/libcuda.c gpuarray_types.c gpuarray_buffer_cuda.c gpuarray_buffer_opencl.c)
target_link_libraries(gpuarray ${CMAKE_DL_LIBS})
install(TARGETS gpuarray DESTINATION lib)
install(FILES gpuarray/types.h DESTINATION include/gpuarray)
