// `tumble reference`: the table of methods as the manual's page, or as JSON for generating clients.
#pragma once

// `argv[0]` is "reference". Returns the exit status.
int tum_reference_main(int argc, char **argv);
