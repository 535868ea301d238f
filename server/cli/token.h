// `tumble token`: mints a token.
#pragma once

int tum_token_main(int argc, char **argv);
