#pragma once

#include "base/sort.h"
