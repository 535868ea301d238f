// `tumble token`: mints a token.
#pragma once

// `argv[0]` is "token". Returns the exit status.
int tum_token_main(int argc, char **argv);
