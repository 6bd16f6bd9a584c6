# Writes the cpp blocks in the /// comments of HEADERS to OUTPUT, as one program whose errors point into the headers.
# Each block has a scope of its own. A line such as `const Tensor y = layer(x);  // {2, 8}` also checks that shape.
# A layer under layers/ whose comment has no block with such a line is an error.
cmake_minimum_required(VERSION 3.25)

# A CMake list cannot hold these characters, so control characters stand in for them meanwhile.
string(ASCII 1 semicolon)
string(ASCII 2 opening_bracket)
string(ASCII 3 closing_bracket)
string(ASCII 4 backslash)

function(read_lines path result)
    file(READ ${path} text)
    string(REPLACE ";" "${semicolon}" text "${text}")
    string(REPLACE "[" "${opening_bracket}" text "${text}")
    string(REPLACE "]" "${closing_bracket}" text "${text}")
    string(REPLACE "\\" "${backslash}" text "${text}")
    string(REPLACE "\n" ";" text "${text}")
    set(${result} "${text}" PARENT_SCOPE)
endfunction()

set(shape_comment "// ({[0-9, ]*})")
set(layer_mark "^(    FLUXNN_LAYER\\(|    void fluxnn_walk\\(|using [A-Za-z0-9]+ = RecurrentLayer<)")

foreach(header IN LISTS HEADERS)
    cmake_path(GET header FILENAME name)
    read_lines(${header} lines)
    set(number 0)
    set(in_block FALSE)
    set(comment_has_shape FALSE)
    foreach(line IN LISTS lines)
        math(EXPR number "${number} + 1")
        if(line MATCHES "^ */// ```cpp$" AND NOT in_block)
            set(in_block TRUE)
            math(EXPR first "${number} + 1")
            string(APPEND body "{\n#line ${first} \"${header}\"\n")
            list(APPEND includes "#include <fluxnn/${name}>\n")
        elseif(line MATCHES "^ */// ```$" AND in_block)
            set(in_block FALSE)
            string(APPEND body "}\n")
        elseif(in_block)
            if(NOT line MATCHES "^ */// ?(.*)$")
                message(FATAL_ERROR "${header}:${number}: the comment ends inside its code block")
            endif()
            set(code "${CMAKE_MATCH_1}")
            if(code MATCHES "^( *const (Tensor|Shape) ([a-z_0-9]+) = .*${semicolon}) +${shape_comment}")
                set(code "${CMAKE_MATCH_1} expect_shape(${CMAKE_MATCH_3}, ${CMAKE_MATCH_4}, __FILE__, __LINE__);")
                set(comment_has_shape TRUE)
            elseif(code MATCHES "${shape_comment}")
                message(FATAL_ERROR "${header}:${number}: a shape is checked only after `const Tensor name = ...;`")
            endif()
            string(APPEND body "${code}\n")
        elseif(line MATCHES "^ */// ```[cC](\\+\\+|xx|PP|c)?$")
            message(FATAL_ERROR "${header}:${number}: mark C++ as cpp")
        else()
            if(line MATCHES "^(struct|class|using) ([A-Za-z0-9]+)")
                set(type ${CMAKE_MATCH_2})
                set(type_has_example ${comment_has_shape})
            endif()
            if(header MATCHES "^layers/" AND line MATCHES "${layer_mark}" AND NOT type_has_example)
                message(FATAL_ERROR "${header}:${number}: the comment of ${type} needs an example that shows a shape")
            endif()
            if(NOT line MATCHES "^(///|template )")
                set(comment_has_shape FALSE)
            endif()
        endif()
    endforeach()
endforeach()

if(NOT body)
    message(FATAL_ERROR "No header has a block marked cpp")
endif()
string(REPLACE "${semicolon}" ";" body "${body}")
string(REPLACE "${opening_bracket}" "[" body "${body}")
string(REPLACE "${closing_bracket}" "]" body "${body}")
string(REPLACE "${backslash}" "\\" body "${body}")
list(REMOVE_DUPLICATES includes)
list(JOIN includes "" includes)
file(WRITE ${OUTPUT} "#include <fluxnn/fluxnn.hpp>\n${includes}" [[
#include <iostream>
using namespace fluxnn;
static int wrong_shapes = 0;
static void expect_shape(const Shape& found, const Shape& shown, const char* file, int line) {
    if (found != shown) {
        std::cerr << file << ':' << line << ": the comment shows " << shown << ", but the shape is " << found << '\n';
        ++wrong_shapes;
    }
}
template <std::same_as<Tensor> T>
static void expect_shape(const T& found, const Shape& shown, const char* file, int line) {
    expect_shape(found.shape(), shown, file, line);
}
int main() {
]] "${body}return wrong_shapes == 0 ? 0 : 1;\n}\n")
