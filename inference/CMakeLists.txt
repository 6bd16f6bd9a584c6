# run/ runs a prepared model, and sees neither the tape nor any layer. build/ prepares one.
file(GLOB_RECURSE run_sources CONFIGURE_DEPENDS run/src/*.cpp)
fluxnn_unite(run_sources run/src FOLDER run)
fluxnn_add_part(inference_run WITHOUT_HOT_LOOPS USES io FOLDERS run SOURCES ${run_sources})

fluxnn_compile_for_size(run_sources "/(format|c_interface)/")

file(GLOB_RECURSE build_sources CONFIGURE_DEPENDS build/src/*.cpp)
fluxnn_unite(build_sources build/src FOLDER build)
fluxnn_add_part(inference_build WITHOUT_HOT_LOOPS USES layers inference_run FOLDERS build SOURCES ${build_sources})
fluxnn_compile_for_size(build_sources .)
