<plan format="hcclang-plan" version="4" name="turning" target="generic" origin="compiled" counts="any" grain="16">
  <collective kind="allreduce" ranks="16"/>
  <symmetry parts="16">
    <axis id="0" stride="2" length="8"/>
    <stripe start="0" end="8" strides="1"/>
    <stripe start="8" end="16" strides="1" reversed="0"/>
  </symmetry>
  <rank id="0">
    <slot id="0" kind="scratch" blocks="2" width="1/16" copies="5"/>
    <slot id="5" kind="scratch" blocks="16" width="1/2" tenant="1/2" axes="0"/>
    <queue id="0">
      <copy piece="0..1/16" src="0:input[0]" dst="2:slot4[1]" line="ring.py:7"/>
      <signal to="2" flag="0"/>
      <copy piece="1/16..1/8" src="0:input[0]" dst="2:slot3[1]" line="ring.py:7"/>
      <signal to="4" flag="3"/>
      <repeat period="2" steps="5"/>
      <wait from="14" flag="0"/>
    </queue>
  </rank>
  <rank id="1"/>
</plan>
