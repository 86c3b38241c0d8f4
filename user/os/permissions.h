/*
 * Who may read a file, by its owner, its group, its mode and its ACL. What cannot be found out
 * counts against the reader.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Profiles can hold a call's arguments, so they begin as their owner's alone. */
#define PRIVATE_FILE_MODE 0600
#define PRIVATE_DIRECTORY_MODE 0700

/* The user behind sudo, who should own our files and run our commands. */
struct sudo_user {
	uid_t uid;
	gid_t gid;
};

/* False unless we are root on behalf of another user. */
bool find_sudo_user(struct sudo_user *sudo_user);

struct permissions {
	uid_t owner;
	gid_t group;
	mode_t mode;	   /* with the file's type */
	struct buffer acl; /* as the kernel gives it; empty if the mode says all */
};

/* It follows links. Call permissions_deinit() even if this fails. */
bool permissions_init(struct permissions *permissions, const char *path);
/* The same for a descriptor, which may be an O_PATH one. */
bool permissions_init_from(struct permissions *permissions, int fd);
void permissions_deinit(struct permissions *permissions);

/* Gives them to a private file of ours. If that fails, it stays closed to all but its owner. */
void permissions_apply(const struct permissions *permissions, int fd);

/* Those who may read every one of some files. A zeroed one has no file yet, and so is everyone. */
struct audience {
	bool is_limited;
	uid_t owner; /* each is -1 unless all files have the same */
	gid_t group;
	mode_t mode; /* the bits that all have */
};

/* "-" is standard input. */
void audience_add_file(struct audience *audience, const char *path);
bool audience_includes(const struct audience *audience, uid_t user);
/* Takes from the group and the others what the audience does not give them. */
void permissions_narrow(struct permissions *permissions, const struct audience *audience);

enum access {
	ACCESS_NONE,
	ACCESS_AS_ANYONE,
	ACCESS_BY_NAME, /* as root or its owner, by a group, or by an entry in its ACL */
};

/* Whether a user could reach a directory and list it, with the groups that a login would give. */
enum access directory_access_of(uid_t user, const char *path);
/* Whether a user with no rights of their own could reach a file and read it. */
bool is_readable_by_anyone(const char *path);
