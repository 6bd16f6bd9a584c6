# For the options that take AUTO, ON or OFF. In the light build, AUTO is OFF.
function(fluxnn_check_choice option)
    set_property(CACHE ${option} PROPERTY STRINGS AUTO ON OFF)
    string(TOUPPER "${${option}}" choice)
    if(NOT choice MATCHES "^(AUTO|ON|OFF|TRUE|FALSE|YES|NO|1|0)$")
        message(FATAL_ERROR "${option} must be AUTO, ON or OFF, not '${${option}}'")
    elseif(FLUXNN_LIGHT AND choice STREQUAL "AUTO")
        set(${option} OFF PARENT_SCOPE)
    endif()
endfunction()

# Notes something that the build cannot do without, and the Debian package that has it, if one is given.
function(fluxnn_note_missing what)
    set_property(GLOBAL APPEND_STRING PROPERTY FLUXNN_MISSING "  - ${what}\n")
    set_property(GLOBAL APPEND PROPERTY FLUXNN_MISSING_PACKAGES ${ARGN})
endfunction()

# Stops with all that has been noted, so that one round of installing is enough.
function(fluxnn_report_missing)
    get_property(missing GLOBAL PROPERTY FLUXNN_MISSING)
    get_property(packages GLOBAL PROPERTY FLUXNN_MISSING_PACKAGES)
    if(packages)
        list(JOIN packages " " packages)
        string(APPEND missing "On Debian or Ubuntu, run:\n  apt-get install ${packages}\n")
        if(NOT FLUXNN_LIGHT)
            string(APPEND missing "With -DFLUXNN_LIGHT=ON, the library needs only Highway and nlohmann/json.\n")
        endif()
    endif()
    if(missing)
        message(FATAL_ERROR "fluxnn cannot be built as asked. These are missing:\n${missing}")
    endif()
endfunction()

# Says that a part is not built, which is an error if its option is ON. `level` is that of the message under AUTO.
function(fluxnn_leave_out option level part)
    string(TOUPPER "${${option}}" choice)
    if(choice STREQUAL "AUTO")
        message(${level} "fluxnn: building without ${part}")
    elseif(${option})
        fluxnn_note_missing("as ${option} is ON: ${part}")
    endif()
endfunction()

# A test that shows as skipped.
function(fluxnn_skip_test name label reason)
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: ${reason}")
    set_tests_properties(${name} PROPERTIES LABELS ${label} SKIP_REGULAR_EXPRESSION "^Skipped")
endfunction()
