"""The Python state that a traced function depends on, for `compile` and `kernel`.

`Watch` hears of each line before it runs. `Environment` follows the names on that line to variables
and objects, wherever their code is installed, and objects to whatever it cannot see into. `Guards`
then say whether those variables still hold what they did.
"""
