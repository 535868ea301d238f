// `tumble serve`: hosts worlds for clients until it is told to stop.
#pragma once

// `argv[0]` is "serve". Returns the exit status.
int tum_serve_main(int argc, char **argv);
