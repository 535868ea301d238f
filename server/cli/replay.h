// `tumble replay`: re-runs a world's stored history and verifies its hashes.
#pragma once

// `argv[0]` is the command's name. Returns the exit status.
int tum_replay_main(int argc, char **argv);
