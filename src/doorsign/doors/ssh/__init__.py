"""The SSH door. Three things carry it, and none of them can stop a login:

- sshd's `Banner` shows the signal before login. Its rules are generated at install.
- `sshrc` runs the hook for each session, as the user. It prints what the recorder answers.
- PAM runs the hook for each connection, as root. It starts the recorder if that isn't running.

The recorder is root's process. It holds the policy and the audit log, and asks the kernel who
each hook is.
"""
