from rotorear.challenge.printing import print_table as print_table
