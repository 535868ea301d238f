// `tumble run`: steps a scene offline at full speed.
#pragma once

// `argv[0]` is "run". Returns the exit status.
int tum_run_main(int argc, char **argv);
