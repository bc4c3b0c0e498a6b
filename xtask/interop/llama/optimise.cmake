# Only the arithmetic needs optimising, and the rest builds several times faster without.
function(optimise_arithmetic)
  foreach(target ggml-base ggml-cpu)
    target_compile_options(${target} PRIVATE -O3)
  endforeach()
endfunction()

if(PROJECT_IS_TOP_LEVEL)
  cmake_language(DEFER CALL optimise_arithmetic)
endif()
