input: yes
exact: no
