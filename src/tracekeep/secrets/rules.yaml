# What traces need beyond Kingfisher's catalogue, in its format. The catalogue is tuned to report
# only what can be validated; masking must also hide keys that are cut off, alone or of no known
# vendor. The first group is the secret. `plausible.py` drops code and placeholders.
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

  - id: tracekeep.url-password
    name: A password in a URL of any scheme and host
    pattern: '[a-z0-9]://[^\s:/@"''<>]*:([^\s/"<>]+)@[A-Za-z0-9\[]'
    confidence: medium

  - id: tracekeep.command-password
    name: A password among a command's options
    pattern: '(?:\bcurl [^\n|;]*?(?:-u|--user) *["'']?[^\s:"'']+:|\bmysql[a-z]* (?:[^\n|;]*? )??-p["'']?|\bsshpass -p *["'']?|\s--(?:password|token|api-key|secret)\s+["'']?)([^\s"''`;&|\\]{6,})'
    confidence: medium

  - id: tracekeep.assigned-password
    name: A value given to a name that says it is a password
    pattern: '(?i)(?:passw(?:or)?d|passphrase|[_.-]pass|[_.-]pwd)["'' ]*(?::=|=>|[:=])[ \t]*["'']?([^\s"''`,;&\\]{6,})'
    confidence: medium

  - id: tracekeep.assigned-secret
    name: A value given to a name that says it is secret
    pattern: '(?i)(?:secret|token|credentials?|(?:api|access|account|auth|client|private|secret|signing|encryption|license|master|service|app)[_.-]?key(?:_base)?|[_.-]auth)["'' ]*(?::=|=>|[:=])[ \t]*["'']?([^\s"''`,;&\\]{12,})'
    confidence: medium

  - id: tracekeep.assigned-password.2
    name: The same in quotes, where any sign may be part of it
    pattern: '(?i)(?:passw(?:or)?d|passphrase|[_.-]pass|[_.-]pwd)["'' ]*(?::=|=>|[:=])[ \t]*["'']([^\s"'']{6,}) *["'']'
    confidence: medium

  - id: tracekeep.assigned-password.3
    name: The same in the environment, where only a space ends it
    pattern: '(?:PASSW(?:OR)?D|PASSPHRASE|_PASS)=([^\s"''`]{3,}[^\s"''`,;&\\])'
    confidence: medium

  - id: tracekeep.assigned-password.4
    name: The same in the environment and in quotes, with spaces
    pattern: '(?:PASSW(?:OR)?D|PASSPHRASE|_PASS)= *["'']([^\s"''][^"''\n]{2,}[^"''\s]) *["'']'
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
    pattern: '(?i)cookie["'' ]*:[^\n]*?(?:sess|sid|auth)[a-z_.-]*=([^\s"'';]{16,})'
    confidence: medium
