<plan format="hcclang-plan" version="4" name="allreduce-8" target="aicpu" origin="compiled" counts="any" grain="18">
  <collective kind="allreduce" ranks="8"/>
  <symmetry parts="9">
    <axis id="0" stride="1" length="2"/>
    <axis id="1" stride="2" length="4"/>
    <stripe start="0" end="8" strides="1 2" reversed="1"/>
  </symmetry>
  <rank id="0">
    <slot id="0" kind="scratch" blocks="1" width="1" tenant="1"/>
    <slot id="1" kind="scratch" blocks="1" width="1" copies="3"/>
    <queue id="0">
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <signal to="1" flag="ready"/>
      <wait from="1" flag="ready"/>
      <signal to="2" flag="ready"/>
      <wait from="6" flag="ready"/>
      <signal to="4" flag="ready"/>
      <wait from="4" flag="ready"/>
      <signal to="6" flag="ready"/>
      <wait from="2" flag="ready"/>
      <signal to="6" flag="0"/>
      <wait from="2" flag="0"/>
      <copy piece="4/9..8/9" src="0:slot0[0]+4/9" dst="2:slot2[0]"/>
      <signal to="2" flag="1"/>
      <wait from="6" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <signal to="4" flag="0"/>
      <wait from="4" flag="0"/>
      <copy piece="2/9..4/9" src="0:slot0[0]+2/9" dst="4:slot3[0]"/>
      <signal to="4" flag="1"/>
      <wait from="4" flag="1"/>
      <reduce piece="0..2/9" src="0:slot3[0]" dst="0:slot0[0]"/>
      <signal to="1" flag="0"/>
      <wait from="1" flag="0"/>
      <copy piece="1/9..2/9" src="0:slot0[0]+1/9" dst="1:slot2[0]"/>
      <signal to="1" flag="1"/>
      <wait from="1" flag="1"/>
      <reduce piece="0..1/9" src="0:slot2[0]" dst="0:slot0[0]"/>
      <signal to="1" flag="0"/>
      <wait from="1" flag="0"/>
      <copy piece="0..1/9" src="0:slot0[0]" dst="1:slot3[0]"/>
      <signal to="1" flag="1"/>
      <wait from="1" flag="1"/>
      <copy piece="1/9..2/9" src="0:slot3[0]" dst="0:slot0[0]+1/9"/>
      <signal to="4" flag="0"/>
      <wait from="4" flag="0"/>
      <copy piece="0..2/9" src="0:slot0[0]" dst="4:slot2[0]"/>
      <signal to="4" flag="1"/>
      <wait from="4" flag="1"/>
      <copy piece="2/9..4/9" src="0:slot2[0]" dst="0:slot0[0]+2/9"/>
      <signal to="6" flag="0"/>
      <wait from="2" flag="0"/>
      <copy piece="0..4/9" src="0:slot0[0]" dst="2:slot3[0]"/>
      <signal to="2" flag="1"/>
      <wait from="6" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <copy piece="8/9..1" src="0:slot0[0]+8/9" dst="0:slot1[0]"/>
      <signal to="1" flag="0"/>
      <wait from="1" flag="0"/>
      <copy piece="8/9..1" src="0:slot1[0]" dst="1:slot2[0]"/>
      <signal to="1" flag="1"/>
      <wait from="1" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <copy piece="8/9..1" src="0:slot0[0]+8/9" dst="0:slot1[0]"/>
      <signal to="6" flag="0"/>
      <wait from="2" flag="0"/>
      <copy piece="8/9..1" src="0:slot1[0]" dst="2:slot3[0]"/>
      <signal to="2" flag="1"/>
      <wait from="6" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <signal to="4" flag="0"/>
      <wait from="4" flag="0"/>
      <copy piece="8/9..1" src="0:slot1[0]" dst="4:slot2[0]"/>
      <signal to="4" flag="1"/>
      <wait from="4" flag="1"/>
      <reduce piece="8/9..1" src="0:slot2[0]" dst="0:slot0[0]+8/9"/>
      <copy piece="0..1" src="0:slot0[0]" dst="0:output[0]"/>
    </queue>
    <queue id="1">
      <wait from="0" flag="0"/>
      <copy piece="0..1" src="0:input[0]" dst="0:slot0[0]"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="0"/>
      <reduce piece="0..4/9" src="0:slot2[0]" dst="0:slot0[0]"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="0"/>
      <copy piece="4/9..8/9" src="0:slot3[0]" dst="0:slot0[0]+4/9"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="0"/>
      <reduce piece="8/9..1" src="0:slot2[0]" dst="0:slot0[0]+8/9"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="0"/>
      <reduce piece="8/9..1" src="0:slot3[0]" dst="0:slot0[0]+8/9"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="0"/>
      <copy piece="8/9..1" src="0:slot0[0]+8/9" dst="0:slot1[0]"/>
      <signal to="0" flag="1"/>
    </queue>
  </rank>
</plan>
