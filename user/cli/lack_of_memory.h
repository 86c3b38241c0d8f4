/* However memory runs out, the user is told so and the exit status is that of a failure. */
#pragma once

void handle_lack_of_memory(void);
