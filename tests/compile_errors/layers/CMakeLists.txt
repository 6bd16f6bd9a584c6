fluxnn_test_compile_error(slips.cpp CALL_WITHOUT_CONST "a layer's call operator must be const")
fluxnn_test_compile_error(slips.cpp ATTENTION_IN_A_SUM "attention returns its result and its scores")
fluxnn_test_compile_error(slips.cpp FUNCTION_IN_TESTMODE "testmode takes a model")
fluxnn_test_compile_error(slips.cpp PLAIN_STRUCT_IN_TESTMODE "put FLUXNN_LAYER")
