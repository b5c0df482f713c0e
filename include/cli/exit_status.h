/* Exit statuses in addition to EXIT_SUCCESS and EXIT_FAILURE. */
#pragma once

/* The configuration file or the command line is invalid. */
constexpr int EXIT_BAD_INPUT = 2;
