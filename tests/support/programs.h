/* Computations from text, and assertions that they survive being written and read. */
#ifndef SHEAF_TESTS_PROGRAMS_H
#define SHEAF_TESTS_PROGRAMS_H

#include "sheaf/notation.h"
#include "tests/support/check.h"

/* A program with each form of instruction and each kind of type. */
extern const char every_form[];

sheaf_computation *parsed(const char *program);

void assert_survives_text(const sheaf_computation *computation);
void assert_survives_json(const sheaf_computation *computation);

/* Both, for a program in the notation. */
void assert_program_survives(const char *program);

#endif
