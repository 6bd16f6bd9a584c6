# Sets FLUXNN_ONNX_PROTO to the target of ONNX's protobuf classes, if they are installed.
find_package(Protobuf CONFIG QUIET)
if(NOT TARGET protobuf::libprotobuf)
    find_package(Protobuf MODULE QUIET)
endif()
if(TARGET protobuf::libprotobuf)
    find_package(ONNX CONFIG QUIET)
    # Later releases put their targets in a namespace.
    if(TARGET ONNX::onnx_proto)
        set(FLUXNN_ONNX_PROTO ONNX::onnx_proto)
    elseif(TARGET onnx_proto)
        set(FLUXNN_ONNX_PROTO onnx_proto)
    endif()
endif()
