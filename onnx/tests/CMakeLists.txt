find_package(Boost CONFIG REQUIRED COMPONENTS unit_test_framework)
set(tests ${PROJECT_SOURCE_DIR}/tests)

fluxnn_add_program(fluxnn_onnx_tests export_test.cpp import_test.cpp
    ${tests}/support/main.cpp ${tests}/support/check.cpp)
target_include_directories(fluxnn_onnx_tests PRIVATE ${tests})
target_link_libraries(fluxnn_onnx_tests PRIVATE
    fluxnn::onnx ${FLUXNN_ONNX_PROTO} protobuf::libprotobuf Boost::unit_test_framework)
target_compile_options(fluxnn_onnx_tests PRIVATE -O0)
foreach(device cpu cuda)
    add_test(NAME onnx.${device} COMMAND fluxnn_onnx_tests)
    set_tests_properties(onnx.${device} PROPERTIES
        LABELS ${device} SKIP_RETURN_CODE 77 ENVIRONMENT "FLUXNN_TEST_DEVICE=${device}")
endforeach()

# scripts/check-interop.sh runs this program, and gives what it writes to ONNX Runtime.
fluxnn_add_program(fluxnn_onnx_cases cases.cpp)
target_include_directories(fluxnn_onnx_cases PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(fluxnn_onnx_cases PRIVATE fluxnn::onnx)
target_compile_options(fluxnn_onnx_cases PRIVATE -O0)

# Through this one, it imports the files that Python makes.
fluxnn_add_program(fluxnn_onnx_runner runner.cpp)
target_link_libraries(fluxnn_onnx_runner PRIVATE fluxnn::onnx)
target_compile_options(fluxnn_onnx_runner PRIVATE -O0)

fluxnn_add_manual_program(fluxnn_onnx_manual docs/onnx.md c++)
target_link_libraries(fluxnn_onnx_manual PRIVATE fluxnn::onnx)
add_test(NAME onnx.manual COMMAND fluxnn_onnx_manual)
set_tests_properties(onnx.manual PROPERTIES LABELS cpu)

# scripts/fuzz.sh links these. Compiling them here keeps them in step with the parsers.
file(GLOB fuzz_sources CONFIGURE_DEPENDS ${tests}/fuzz/*.cpp)
add_library(fluxnn_fuzz_targets OBJECT ${fuzz_sources})
fluxnn_set_options(fluxnn_fuzz_targets)
target_link_libraries(fluxnn_fuzz_targets PRIVATE fluxnn::onnx ${FLUXNN_ONNX_PROTO} protobuf::libprotobuf)
target_compile_options(fluxnn_fuzz_targets PRIVATE -O0)
