# Outside the quick suite, because run.py needs PyTorch.
fluxnn_add_program(follow_pytorch main.cpp)
set_target_properties(follow_pytorch PROPERTIES EXCLUDE_FROM_ALL ON)
