# A run that stops within epochs and at the end of one must save the same bytes as a run that never stops.
function(train checkpoint)
    file(REMOVE ${checkpoint})
    foreach(last IN LISTS ARGN)
        execute_process(COMMAND ${PROGRAM} train ${checkpoint} ${last} COMMAND_ERROR_IS_FATAL ANY)
    endforeach()
endfunction()

train(straight.safetensors 17)
train(resumed.safetensors 3 5 12 17)
execute_process(COMMAND ${CMAKE_COMMAND} -E compare_files straight.safetensors resumed.safetensors
    COMMAND_ERROR_IS_FATAL ANY)
