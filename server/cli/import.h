// `tumble import`: prints a model or a robot as a scene.
#pragma once

int tum_import_main(int argc, char **argv);
