#include "learning/jobs/job.h"
