/*
 * Epoch-based reclamation, which lets threads read shared objects without a lock. A reader uses
 * them only in a critical section, between epoch_enter and epoch_leave, within one iteration of
 * its event loop. A writer unlinks an object and passes it to epoch_retire. The object is
 * released after every critical section that could have seen it has ended.
 */
#pragma once

/* Critical sections may be nested. */
void epoch_enter(void);
void epoch_leave(void);

void epoch_retire(void *object, void (*release)(void *object));
/* Releases the objects that this thread retired and that no critical section can still reach. */
void epoch_collect(void);
