// `tumble measure`: the mass properties of a mesh file.
#pragma once

// `argv[0]` is "measure". Returns the exit status.
int tum_measure_main(int argc, char **argv);
