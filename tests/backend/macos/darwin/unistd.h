#pragma once

#include_next <unistd.h>

long darwin_sysconf(int name);

#define sysconf(name) darwin_sysconf(name)
