#include "os/permissions.h"

#include <errno.h>
#include <grp.h>
#include <libgen.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/units.h"

#define ACL_ATTRIBUTE "system.posix_acl_access"
#define GROUP_SHIFT 3
#define OWNER_SHIFT 6
#define MAX_PASSWD_ENTRY (64 * KIB)

static bool has_no_acl(int failure)
{
	return failure == ENODATA || failure == ENOTSUP;
}

bool permissions_init(struct permissions *permissions, const char *path)
{
	struct stat status;

	*permissions = (struct permissions){0};
	if (stat(path, &status))
		return false;
	*permissions = (struct permissions){status.st_uid, status.st_gid, status.st_mode};

	ssize_t size = getxattr(path, ACL_ATTRIBUTE,
				buffer_reserve(&permissions->acl, XATTR_SIZE_MAX), XATTR_SIZE_MAX);

	permissions->acl.size = size > 0 ? size : 0;
	return size >= 0 || has_no_acl(errno);
}

bool permissions_init_from(struct permissions *permissions, int fd)
{
	return permissions_init(permissions, format_caption("/proc/self/fd/%d", fd).text);
}

void permissions_deinit(struct permissions *permissions)
{
	buffer_deinit(&permissions->acl);
}

/* A new file may have its directory's default ACL, which a wider mode would bring into effect. */
static bool replace_acl(int fd, const struct buffer *acl)
{
	return acl->size ? !fsetxattr(fd, ACL_ATTRIBUTE, acl->data, acl->size, 0)
			 : !fremovexattr(fd, ACL_ATTRIBUTE) || has_no_acl(errno);
}

/* In this order, the file is at no moment open to anyone who may not read it in the end. */
void permissions_apply(const struct permissions *permissions, int fd)
{
	bool has_group_and_acl =
		!fchown(fd, -1, permissions->group) && replace_acl(fd, &permissions->acl);

	fchmod(fd, permissions->mode & (has_group_and_acl ? ACCESSPERMS : S_IRWXU));
	/* Only root can give a file away. */
	if (fchown(fd, permissions->owner, -1))
		errno = 0;
}

void audience_add_file(struct audience *audience, const char *path)
{
	SCOPED(permissions) file;
	bool is_known = strcmp(path, "-") ? permissions_init(&file, path)
					  : permissions_init_from(&file, STDIN_FILENO);

	if (!audience->is_limited)
		*audience = (struct audience){true, file.owner, file.group, ACCESSPERMS};

	/* The mode does not tell who may read a file with an ACL, or what comes through a pipe. */
	bool mode_suffices =
		is_known && !file.acl.size && (S_ISREG(file.mode) || S_ISDIR(file.mode));

	audience->mode &= mode_suffices ? file.mode : S_IRWXU;
	if (audience->owner != file.owner)
		audience->owner = -1;
	if (audience->group != file.group)
		audience->group = -1;
}

/* In the bits of S_IRWXO. */
static mode_t rights_of_everyone(const struct audience *audience)
{
	return audience->is_limited ? audience->mode & audience->mode >> GROUP_SHIFT & S_IRWXO
				    : S_IRWXO;
}

bool audience_includes(const struct audience *audience, uid_t user)
{
	return rights_of_everyone(audience) & S_IROTH || user == audience->owner;
}

void permissions_narrow(struct permissions *permissions, const struct audience *audience)
{
	mode_t everyone = rights_of_everyone(audience);
	mode_t allowed = S_IRWXU | everyone << GROUP_SHIFT | everyone;

	if (!permissions->acl.size && permissions->group == audience->group)
		allowed |= audience->mode;
	if (permissions->acl.size && permissions->mode & ACCESSPERMS & ~allowed) {
		permissions->acl.size = 0;
		allowed = S_IRWXU;
	}
	permissions->mode &= S_IFMT | allowed;
}

struct user {
	uid_t id;
	gid_t *groups;
	int group_count;
};

static bool is_member(const struct user *user, gid_t group)
{
	for (int i = 0; i < user->group_count; i++)
		if (user->groups[i] == group)
			return true;
	return false;
}

static bool grants(mode_t rights, mode_t wanted)
{
	return (rights & wanted) == wanted;
}

/* As acl(5) has it: the first class that the user is in decides. `wanted` is within S_IRWXO. */
static enum access access_at(const char *path, const struct user *user, mode_t wanted)
{
	SCOPED(permissions) file;

	if (!permissions_init(&file, path))
		return ACCESS_NONE;
	if (user->id == file.owner)
		return grants(file.mode >> OWNER_SHIFT, wanted) ? ACCESS_BY_NAME : ACCESS_NONE;

	/* With an ACL, the group's bits are the most that any of its entries gives. */
	mode_t mask = file.mode >> GROUP_SHIFT;
	bool is_in_group = !file.acl.size && is_member(user, file.group);
	bool group_may = is_in_group && grants(mask, wanted);
	struct posix_acl_xattr_entry entry;

	for (size_t at = sizeof(struct posix_acl_xattr_header); at + sizeof(entry) <= file.acl.size;
	     at += sizeof(entry)) {
		memcpy(&entry, file.acl.data + at, sizeof(entry));

		bool may = grants(entry.e_perm & mask, wanted);

		if (entry.e_tag == ACL_USER && entry.e_id == user->id)
			return may ? ACCESS_BY_NAME : ACCESS_NONE;
		if ((entry.e_tag == ACL_GROUP_OBJ && is_member(user, file.group)) ||
		    (entry.e_tag == ACL_GROUP && is_member(user, entry.e_id))) {
			is_in_group = true;
			group_may |= may;
		}
	}
	if (is_in_group)
		return group_may ? ACCESS_BY_NAME : ACCESS_NONE;
	return grants(file.mode, wanted) ? ACCESS_AS_ANYONE : ACCESS_NONE;
}

/* The same, if the user can also pass through every directory above it. */
static enum access access_from_root(const char *path, const struct user *user, mode_t wanted)
{
	auto_free char *real = realpath(path, NULL);
	enum access found = real ? access_at(real, user, wanted) : ACCESS_NONE;

	for (char *parent = real; found && strcmp(parent, "/") != 0;) {
		parent = dirname(parent);
		if (!access_at(parent, user, S_IXOTH))
			return ACCESS_NONE;
	}
	return found;
}

enum access directory_access_of(uid_t user_id, const char *path)
{
	if (!user_id)
		return ACCESS_BY_NAME;

	auto_free char *strings = xmalloc(MAX_PASSWD_ENTRY);
	auto_free gid_t *groups = xreallocarray(NULL, NGROUPS_MAX, sizeof(gid_t));
	struct user user = {user_id, groups, NGROUPS_MAX};
	struct passwd entry, *found = NULL;

	/* One who is not in the user database has no groups. */
	if (getpwuid_r(user_id, &entry, strings, MAX_PASSWD_ENTRY, &found) || !found ||
	    getgrouplist(entry.pw_name, entry.pw_gid, groups, &user.group_count) < 0)
		user.group_count = 0;
	return access_from_root(path, &user, S_IROTH | S_IXOTH);
}

bool is_readable_by_anyone(const char *path)
{
	return access_from_root(path, &(struct user){.id = -1}, S_IROTH);
}

bool find_sudo_user(struct sudo_user *sudo_user)
{
	u64 uid, gid;

	if (geteuid() || !parse_number(getenv("SUDO_UID") ?: "", 1, UINT32_MAX - 1, &uid) ||
	    !parse_number(getenv("SUDO_GID") ?: "", 0, UINT32_MAX - 1, &gid))
		return false;
	*sudo_user = (struct sudo_user){uid, gid};
	return true;
}
