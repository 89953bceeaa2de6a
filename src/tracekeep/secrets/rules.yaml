# What traces need beyond Kingfisher's catalogue, in its format. The catalogue is tuned to report
# only what can be validated; masking must also hide keys that are cut off, alone or of no known
# vendor. The first group is the secret. `placed.py` drops code and placeholders.
rules:
  - id: tracekeep.private-key
    name: A private key, also when its end was cut off
    pattern: '(-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?:\s+(?:[0-9]+(?:\t|:|→))?[+-]?(?:[A-Za-z0-9+/=]{16,}|[A-Za-z-]+: [A-Za-z0-9,-]+))+)'
    confidence: medium

  - id: tracekeep.private-key-end
    name: A private key whose start was cut off
    pattern: '((?:[A-Za-z0-9+/=]{16,}\s+)+(?:[A-Za-z0-9+/=]+\s+)?-----END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----)'
    confidence: medium

  - id: tracekeep.aws-access-key-id
    name: An AWS access key id without its secret
    pattern: '\b((?:AKIA|ASIA)[A-Z0-9]{16})\b'
    confidence: medium

  - id: tracekeep.prefixed-token
    name: A well-known prefix, whatever the length and whatever follows
    pattern: '\b((?:sk-|[sr]k_(?:live|test)_|gh[opusr]_|github_pat_|glpat-|xox[abeprs]-|xai-|gsk_|hf_|npm_|pypi-|whsec_|AIza|ya29\.)[A-Za-z0-9_-]{20,})'
    confidence: medium

  - id: tracekeep.jwt
    name: A JSON Web Token, whatever follows
    pattern: '\b(eyJ[A-Za-z0-9_-]{10,}\.eyJ[A-Za-z0-9_-]{4,}\.[A-Za-z0-9_-]{10,})'
    confidence: medium

  - id: tracekeep.authorization
    name: An HTTP credential
    pattern: '(?i)(?:\bbearer|authorization["'' ]*[:=]["'' ]*(?:basic|token)) +([a-z0-9._~+/-]{12,}=*)'
    confidence: medium

  - id: tracekeep.netrc-password
    name: A password in a netrc file
    pattern: '\bmachine\s+\S+\s+login\s+\S+\s+password\s+([^\s"]+)'
    confidence: medium

  - id: tracekeep.assigned-secret.2
    name: Any key in the environment
    pattern: '[A-Z]_(?:KEY|PAT) ?= *["'']?([A-Za-z0-9+/_.-]{20,}=*)'
    confidence: medium

  - id: tracekeep.cookie
    name: A cookie that holds a login
    pattern: '(?i)cookie["'' ]*:[^\n]*?(?:sess|sid|auth)[a-z_.-]*=([^\s"'';]{12,})'
    confidence: medium

  - id: tracekeep.url-password
    name: A password in a URL of any scheme and host
    pattern: '[a-z0-9]://[^\s:/@"''<>]*:([^\s/"<>]+)@[A-Za-z0-9\[]'
    confidence: medium

  - id: tracekeep.url-token
    name: A token in place of the user in a URL, as in a git remote
    pattern: 'https?://([A-Za-z0-9_=+.-]{16,})(?::x-oauth-basic|:)?@[A-Za-z0-9\[]'
    confidence: medium

  # The rest match no credential, but a place where `placed.py` or `names.py` looks for one. They
  # are short, since the scanner reads all earlier text again for a match that overlaps another.
  - id: tracekeep.url-password.at
    name: What stands before a password with any sign in it, and not before a port
    pattern: '(://[^\s:/@"''<>]*:|\b(?:sqlplus|expdp|impdp|rman) (?:-\w+ )?\w+/)(?:[^\s0-9/:]|[0-9]+[^\s0-9/:"'']|[/:][^\s/:])'
    confidence: medium

  - id: tracekeep.dsn-password.at
    name: What follows the password in a DSN of Go's MySQL driver
    pattern: '(@(?:tcp|unix)\()'
    confidence: medium

  - id: tracekeep.command-password.at
    name: A program that takes a password after a letter of its own
    pattern: '\b((?:curl|http|mysql[a-z]*|mariadb[a-z-]*|sshpass|login|mongo[a-z]*|sqlcmd|bcp|mosquitto_[ps]ub|ipmitool|redis-cli|ldap[a-z]+|smbclient|rpcclient|7za?|(?:un)?(?:zip|rar)|net user|rabbitmqctl add_user|snmp-server community|ssh-keygen|ACL SETUSER|mc alias set) |mysql[a-z]*(?:\n|["''],))'
    confidence: medium

  - id: tracekeep.piped-password.at
    name: A program that reads a password from its standard input
    pattern: '(\| *(?:sudo -k?S|kinit|(?:docker|podman|helm registry) login|gh auth login))\b'
    confidence: medium

  - id: tracekeep.pgpass-password.at
    name: The port, database and user in a line of a pgpass file
    pattern: '([\w*]:(?:[0-9]{4,5}|\*):(?:[A-Za-z_][\w-]*|\*):(?:[A-Za-z_][\w.@-]*|\*):)'
    confidence: medium

  - id: tracekeep.name
    name: The end of a stem
    pattern: '(?i)(salt\b|pepper\b|identified by|login\(|jwt\.(?:sign|verify|encode|decode)\(|wifi\.begin\(|connect\(|connection\()'
    confidence: medium

  - id: tracekeep.name.3
    name: The same before a value
    pattern: '(?i)([?&;-]sig=|[?&;-]signature=|login )\S{8}'
    confidence: medium

  - id: tracekeep.name.4
    name: The same before a user and a password
    pattern: '(?i)(login|log in|sign in)(?::| with| as) \S+ ?/ ?\S{8}'
    confidence: medium

  - id: tracekeep.name.2
    name: The same in other languages
    pattern: '((?i:kennwort|wachtwoord|mot de passe|contrase(?:n|ñ)a|senha)|ароль|密码|密碼|密钥|令牌|パスワード|비밀번호)'
    confidence: medium
