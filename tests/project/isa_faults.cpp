// The two faults that check_isa_objects.cmake must find. This file is compiled, but never linked.

int defined_elsewhere();

[[gnu::noinline]] inline int untagged() { return defined_elsewhere() + 1; }

int set_before_main = untagged();
