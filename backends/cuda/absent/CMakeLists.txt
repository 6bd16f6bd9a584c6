fluxnn_add_gpu_objects(fluxnn_no_cuda no_cuda.cpp)
target_sources(fluxnn PRIVATE $<TARGET_OBJECTS:fluxnn_no_cuda>)
